// The parts of a page that are fetched later, since they may take a refit.

// The pauses, in milliseconds, after which a failed request is sent again before the reader is told.
const SECTION_RETRY_PAUSES = [1000, 3000];

// The section's HTML. The server answers 202 for as long as it is being worked out.
async function fetchSection(address) {
  const pauses = [...SECTION_RETRY_PAUSES];
  for (;;) {
    try {
      const response = await api(address);
      if (response.status !== 202) return await response.text();
    } catch (error) {
      if (!pauses.length) throw error;
      await new Promise((resolve) => setTimeout(resolve, pauses.shift()));
    }
  }
}

async function loadSection(section, address = section.dataset.load) {
  if (section.hasAttribute("aria-busy")) return;
  const [content, status] = section.children;
  status.textContent = section.dataset.waiting;
  section.setAttribute("aria-busy", "true");
  try {
    const html = await fetchSection(address);
    const focusedId = section.contains(document.activeElement) && document.activeElement.id;
    // This is a template of the server's, which has escaped what it holds.
    content.innerHTML = html;
    status.textContent = "";
    if (focusedId) document.getElementById(focusedId)?.focus();
  } catch (error) {
    const button = element("button", "Try again", "quiet");
    button.addEventListener("click", () => loadSection(section, address));
    status.replaceChildren(`This part did not load. ${error.message} `, button);
  } finally {
    section.removeAttribute("aria-busy");
  }
}

document.addEventListener("submit", (event) => {
  const section = event.target.closest("[data-load]");
  if (!section) return;
  event.preventDefault();
  loadSection(section, `${section.dataset.load}?${new URLSearchParams(new FormData(event.target))}`);
});

INITIALISERS.push(() => {
  for (const section of findAll("[data-load]")) {
    // What the page says in a section's place becomes its status line, below what is fetched.
    section.dataset.waiting = section.textContent.trim();
    const status = Object.assign(element("p", "", "soft"), { ariaLive: "polite" });
    section.replaceChildren(element("div", ""), status);
    const fold = section.closest("details:not([open])");
    if (fold) fold.addEventListener("toggle", () => loadSection(section), { once: true });
    else loadSection(section);
  }
});
