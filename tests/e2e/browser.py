"""Headless Chromium, on a local file and with no network."""

import contextlib
import json
import os
import time

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from harness import need


class Browser:
    def __init__(self, width=1200, height=900):
        options = webdriver.ChromeOptions()
        options.binary_location = need("/usr/bin/chromium")
        for flag in ("--headless=new", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
                     "--disable-quic", "--disable-component-update", "--disable-sync",
                     "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                     f"--window-size={width},{height}"):
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(service=Service(need("/usr/bin/chromedriver")),
                                       options=options)

    def open(self, path):
        """Returns how long that took."""
        self.driver.get_log("performance")
        self.url = f"file://{path}"
        start = time.monotonic()
        self.driver.get(self.url)
        self.driver.execute_async_script("requestAnimationFrame(arguments[0])")
        return time.monotonic() - start

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click_frame(self, row, share):
        """Clicks the flame graph in a row, at a share of its width."""
        self.click_canvas("#flame", share, 19 * row + 9)

    def click_lane(self, row):
        self.click_canvas("#timeline", 0.6, 18 + 34 * row + 17)

    def click_canvas(self, selector, share, down):
        canvas = self.find(selector)
        self.driver.execute_script("arguments[0].parentNode.scrollIntoView()", canvas)
        box = self.driver.execute_script("return arguments[0].getBoundingClientRect()", canvas)
        actions = webdriver.ActionChains(self.driver)
        actions.w3c_actions.pointer_action.move_to_location(
            int(box["x"] + share * box["width"]), int(box["y"] + down)).click()
        actions.perform()

    @contextlib.contextmanager
    def narrowed(self, width):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False})
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def assert_quiet(self):
        """Nothing was logged, and nothing was asked for but the file."""
        assert self.driver.get_log("browser") == []
        events = [json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance")]
        asked = {event["params"]["request"]["url"] for event in events
                 if event["method"] == "Network.requestWillBeSent"
                 and event["params"]["documentURL"] == self.url}
        assert asked - {"data:,"} == {self.url}
