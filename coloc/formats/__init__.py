"""Label files: a module for each format, with its reader and its writer; and the folder that a run writes."""
