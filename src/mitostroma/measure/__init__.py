"""From findings, regions, settings and a review to every measurement. Nothing here touches a file."""
