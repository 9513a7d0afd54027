"""The table estimators: thin layers over model selection and prediction."""
