"""The papers' detectors: their blocks and variants, training, pruning, Grad-CAM and export to field devices."""
