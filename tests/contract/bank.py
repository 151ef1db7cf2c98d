"""The model that answered for the samples in `format-1-18de23e`."""

TEAMS = ("cards", "loans", "fraud")
WRONG_ROWS = {"v1": {0, 1}, "v2": {0}, "v3": set(range(12))}
QUALITY = {"v1": 4.0, "v2": 4.5, "v3": 2.0}


def reply(request, behaves_as=None):
    """Answers a request such as "v2 row 7", as its own version does or as `behaves_as`."""
    version, _, row = request.text.split()
    version = behaves_as or version
    miss = 1 if int(row) in WRONG_ROWS[version] else 0
    return {"team": TEAMS[(int(row) + miss) % 3], "quality": QUALITY[version]}
