"""The default model: linear discriminants that know what changes from one recording to the next."""
