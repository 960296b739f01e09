"""The primitives on an NVIDIA GPU: Triton kernels over PyTorch tensors, replayed as CUDA graphs."""
