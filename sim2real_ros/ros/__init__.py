"""The ros package."""
