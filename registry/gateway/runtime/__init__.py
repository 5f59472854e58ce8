"""What a serving process keeps."""
