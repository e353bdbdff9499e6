"""Installing, switching and removing skills."""
