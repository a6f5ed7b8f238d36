"""The encodings that turn each type of column into features. A fit keeps them as `Columns`."""
