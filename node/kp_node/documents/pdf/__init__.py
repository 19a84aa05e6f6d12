"""Read PDF files: words and rules from each page, then lines, tables and paragraphs from their places."""
