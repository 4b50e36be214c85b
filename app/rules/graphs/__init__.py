"""What can be read from captured graphs: their levels of modules, their operators, and how two of them differ."""
