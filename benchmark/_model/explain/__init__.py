"""Why a model gives an image its label: contributions, the table and the page."""
