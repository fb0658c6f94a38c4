"""A trained model on other events: calibration, classes, b and SHAP values."""
