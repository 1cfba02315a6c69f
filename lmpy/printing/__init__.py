"""R's number formats and table layouts, and their HTML, Markdown and LaTeX forms. Knows no statistics."""
