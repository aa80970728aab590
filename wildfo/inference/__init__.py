"""From image files to boxes: model resolution, back ends and the pipeline."""
