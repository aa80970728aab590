"""A synthetic survey and two small detectors trained on its generator."""
