"""Opens a page in Firefox, and prints it: `python -m support.firefox PROGRAMS PAGE PDF ID…`.

It follows a link to each id, and says as JSON what was then in focus and whether its heading could be seen.
Firefox phones home, so run this with only loopback.
"""

import base64
import json
import sys
from pathlib import Path

from selenium import webdriver

_LOOK = """
const done = arguments[0];
setTimeout(() => {
  const heading = document.activeElement.querySelector("h3"), box = heading.getBoundingClientRect();
  const onTop = document.elementFromPoint(box.left + 2, (box.top + box.bottom) / 2);
  done([document.activeElement.id, heading.contains(onTop)]);
}, 1000);
"""


def main(programs, page, pdf, *ids):
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = f"{programs}/FirefoxApp/firefox"
    with webdriver.Firefox(options, webdriver.FirefoxService(f"{programs}/geckodriver")) as firefox:
        firefox.set_window_size(1366, 740)
        seen = []
        for each in ids:
            firefox.get("about:blank")
            firefox.get(f"{Path(page).as_uri()}#{each}")
            seen.append(firefox.execute_async_script(_LOOK))
        firefox.get(Path(page).as_uri())
        Path(pdf).write_bytes(base64.b64decode(firefox.print_page()))
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
