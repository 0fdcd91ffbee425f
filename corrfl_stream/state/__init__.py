"""What is stored: versioned models, their migrations, and the file of a warm start."""
