// Pages and downloads on a server that has a key.

// A browser sends no key when it follows a link, so the locked page fetches the real one.
async function unlock() {
  const response = await fetchWithKey(location.href, { headers: { Accept: "text/html" } });
  if (response.status === 401) {
    sessionStorage.removeItem("key");
    throw new Error("That is not this server's key.");
  }
  const text = await response.text();
  const unlocked = new DOMParser().parseFromString(text, "text/html");
  const isPage = response.headers.get("content-type").startsWith("text/html");
  const content = isPage ? find("main", unlocked).childNodes : [element("pre", text)];
  find("main").replaceChildren(...content);
  document.title = unlocked.title;
  initialisePage();
}

function submitKey() {
  const key = find("#key").value.trim();
  if (!/^[!-~]+$/.test(key)) throw new Error("That is not this server's key.");
  sessionStorage.setItem("key", key);
  return unlock();
}

// Saves a link's file through the API, since following the link would send no key.
async function download(link) {
  const response = await api(link.href);
  const address = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href: address, download: link.download }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60000);
}

document.addEventListener("click", (event) => {
  if (!event.target.matches("a[download]") || !sessionStorage.getItem("key")) return;
  event.preventDefault();
  withAlert(event.target, () => download(event.target));
});

SUBMIT_HANDLERS.unlock = submitKey;

INITIALISERS.push(() => {
  const keyForm = find("[data-submit=unlock]");
  if (keyForm && sessionStorage.getItem("key")) {
    keyForm.hidden = true;
    withAlert(keyForm, () => unlock().finally(() => { keyForm.hidden = false; }));
  }
  find("#key")?.focus();
});
