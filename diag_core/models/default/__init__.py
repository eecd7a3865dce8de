"""The default model: linear discriminant analysis (LDA) on physical features, helped by spectral learners.

`estimator` runs it and `fitting` trains it. `discriminant` solves one sensor's LDA under the `priors`, `forest`
holds extra trees as plain arrays, and `learners` weighs all of them on held-out acquisitions.
"""
