"""The parts of vh-cbm-focus: views, a Gaussian process per concept, and the head."""
