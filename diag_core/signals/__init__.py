"""Crank angle, resampling, spectra, combustion and event timing."""
