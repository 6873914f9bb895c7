"""Factor models from what people have: samples, or features and a few points."""
