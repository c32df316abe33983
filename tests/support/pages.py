"""Steps on the upload form that many browser tests take."""

from pathlib import Path

from playwright.sync_api import expect

SUBSCRIPTIONS = Path(__file__).parents[2] / "examples" / "subscriptions.csv"
SAVED_BY_LIBREOFFICE = Path(__file__).parents[1] / "browser" / "files"
_MAKE_TRANSFER = """files => {
  const transfer = new DataTransfer();
  for (const [name, text] of Object.entries(files)) transfer.items.add(new File([text], name));
  return transfer;
}"""


def choose(page, path):
    page.locator("[type=file]").set_input_files(path)


def start_with(page, server, log, path):
    """Save a frame as CSV, and choose it on a fresh first page."""
    log.to_csv(path, index=False)
    page.goto(server.url)
    choose(page, path)


def drop(page, texts_by_name):
    transfer = page.evaluate_handle(_MAKE_TRANSFER, texts_by_name)
    page.dispatch_event(".drop", "drop", {"dataTransfer": transfer})


def click(page, button):
    page.get_by_role("button", name=button, exact=True).click()


def fitted(page, server):
    """The model whose page is coming, and its dataset."""
    expect(page.get_by_label("The answer")).to_be_visible()
    model = server.get(f"/models/{page.url.rpartition('/')[2]}").json()
    return model, server.get(f"/datasets/{model['dataset_id']}").json()


def upload_and_fit(page, server):
    click(page, "Upload and fit")
    return fitted(page, server)
