"""From a file to a result and back in Firefox, which Selenium drives through geckodriver."""

import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.support.pages import SAVED_BY_LIBREOFFICE

ROLES = {"Kunde": "episode", "Monat": "time", "Umsatz": "reward", "gekündigt": "terminated"}


def program(name):
    return shutil.which(name) or pytest.fail(f"put {name} on the path; conda-forge has it")


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    # conda-forge's command is a script, and geckodriver wants the program that it starts.
    command = program("firefox")
    options.binary_location = (
        shutil.which(Path(command).with_name("FirefoxApp") / "firefox") or command
    )
    options.set_preference("network.dns.disabled", True)  # It has no business with other hosts.
    service = webdriver.FirefoxService(program("geckodriver"))
    service.send_remote_shutdown_command = lambda: None  # geckodriver has none, and gets SIGTERM.
    with webdriver.Firefox(options, service) as driver:
        driver.implicitly_wait(60)
        yield driver


def test_from_a_workbook_to_an_answer_and_back(server, firefox):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def press(text):
        firefox.find_element(By.XPATH, f"//button[.='{text}']").click()

    def wait_for_text(selector, text):
        waiting = WebDriverWait(firefox, 60, ignored_exceptions=[StaleElementReferenceException])
        waiting.until(lambda _: text in find(selector).text)

    firefox.get(server.url)
    find("[type=file]").send_keys(str(SAVED_BY_LIBREOFFICE / "abonnements.xlsx"))
    for column, role in (ROLES | {"aktiv": "ignore"}).items():
        Select(find(f"[data-role='{column}']")).select_by_value(role)
    press("Upload and fit")
    wait_for_text("[aria-label='The answer']", "over 12 months")
    model = {"id": firefox.current_url.rpartition("/")[2]}
    assert (
        f"{server.query(model, 'value')['estimate']:.0f}" in find("[aria-label='The answer']").text
    )
    press("Ask")
    wait_for_text(".result", "worth")

    firefox.back()
    assert find("[data-role='aktiv']").get_property("value") == "ignore"
    find("[name=horizon]").send_keys(Keys.END, Keys.BACKSPACE * 2, "6")
    press("Upload and fit")
    wait_for_text("[aria-label='The answer']", "over 6 months")
