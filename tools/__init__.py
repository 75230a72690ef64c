"""What ``run.py`` hands over to: executing the chapters, the site and the course pack."""

import sys

# jsonschema does without it. Each process would spend seconds on a grammar that nothing uses.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
