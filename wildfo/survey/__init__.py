"""From detections to survey results."""
