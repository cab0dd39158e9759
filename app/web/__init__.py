"""The application, and the pages and routes that belong to no tool."""
