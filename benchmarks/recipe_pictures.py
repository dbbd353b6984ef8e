"""Run docs/recipes.md, and put the pictures that it makes in docs/images.

usage: python -m benchmarks.recipe_pictures
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).parents[1] / "docs"
WIDTH_PX = 960


def main():
    page = (DOCS / "recipes.md").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        for code in re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
            subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
        for name in re.findall(r"images/recipe-(\w+)\.jpg", page):
            with Image.open(Path(folder, f"{name}.png")) as picture:
                size_px = (WIDTH_PX, round(WIDTH_PX * picture.height / picture.width))
                picture.resize(size_px).save(DOCS / "images" / f"recipe-{name}.jpg", quality=82)


if __name__ == "__main__":
    main()
