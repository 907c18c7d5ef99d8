"""Tests of the CUDA kernels, and the means to run them with and without a GPU."""
