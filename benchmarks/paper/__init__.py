"""The experiments of "The Geometries of Causal Inference", section 6."""
