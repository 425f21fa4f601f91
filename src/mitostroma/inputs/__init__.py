"""What users give: slides, folders and lists, with their annotations and tables."""
