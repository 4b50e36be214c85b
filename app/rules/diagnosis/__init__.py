"""From a red cell to a fix: what to try next, what the tries add up to, and the texts to hand on."""
