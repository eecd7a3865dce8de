"""The default model: linear discriminant analysis (LDA), with priors on what differs between recordings.

`estimator` runs it, `fitting` trains it, `discriminant` solves one sensor's LDA and `priors` holds the priors.
"""
