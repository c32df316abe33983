// Choosing or dropping the one file of a form, and sending it.
// The options that say how to find a file's columns.
const FILE_OPTIONS = ["encoding", "sheet", "header_row", "separator"];

// The file that the form describes and will send. The <input> only picks it.
let chosenFile = null;

const mediaType = (file) => (/\.(csv|tsv|txt)$/i.test(file.name) ? "text/csv" : "application/octet-stream");

function chooseFiles(form, files) {
  const [file] = files;
  const count = files.length;
  // Choosing the same file again must count as a change, since it may have been corrected.
  form.elements.file.value = "";
  if (!file) return;
  clearError(form);
  if (form.hasAttribute("aria-busy") || count > 1) {
    const several = `That is ${count} files, and none was taken. Bring one at a time, the oldest first; a dataset's page takes the later ones.`;
    showError(form, new Error(count > 1 ? several : `${file.name} was not taken, because another file is being sent.`));
    return;
  }
  chosenFile = file;
  const hadSameName = find(".drop", form).dataset.name === file.name;
  showFileName(form, file.name);
  if (!hadSameName) forgetOptions(form);
  FILE_HANDLERS[form.dataset.submit]?.(form);
}

function showFileName(form, name) {
  find(".drop", form).dataset.name = name;
  find(".drop strong", form).textContent = name;
}

function forgetOptions(form) {
  find("[data-answers]", form).replaceChildren();
  for (const control of findAll("[data-options] [name]", form)) control.value = "";
}

// The table options that are filled in, as pairs of a name and a value.
function givenOptions(form) {
  return findAll(":is([data-options], [data-answers]) [name]", form)
    .filter((control) => !control.closest("label[hidden], .question") && control.value.trim())
    .map((control) => [control.name, control.value.trim()]);
}

async function sendFile(form, path, query) {
  // A browser refuses to read a file that has changed since it was chosen.
  const isReadable = await chosenFile?.slice(0, 1).arrayBuffer().then(() => true, () => false);
  if (!isReadable) {
    const { name } = find(".drop", form).dataset;
    throw new Error(name ? `Choose ${name} again, since the browser no longer has it as it was. Your choices are kept.` : "Choose a file first.");
  }
  const status = find("[role=status]", form);
  status.textContent = "Uploading…";
  return post(`${ROOT}${path}?${query}`, chosenFile, mediaType(chosenFile)).finally(() => { status.textContent = ""; });
}

async function appendFile(form) {
  const { dataset: datasetId, steps, batches } = form.dataset;
  const dataset = await sendFile(form, `/datasets/${datasetId}/batches`, new URLSearchParams(givenOptions(form)));
  const count = (number) => number.toLocaleString("en");
  let notice = `${chosenFile.name} added ${count(dataset.n_transitions - steps)} steps. Fit again to use them.`;
  if (dataset.n_transitions === Number(steps)) notice = `${chosenFile.name} was added, but completes no step yet. A period counts once it has been observed to its end.`;
  if (dataset.n_batches === Number(batches)) notice = `${chosenFile.name} has nothing new, so nothing changed.`;
  else if (dataset.rows?.repeated) notice += ` ${count(dataset.rows.repeated)} of its rows were here already.`;
  sessionStorage.setItem("notice", notice);
  location.reload();
}

SUBMIT_HANDLERS.append = appendFile;

INITIALISERS.push(() => {
  const notice = sessionStorage.getItem("notice");
  const place = find("#notice");
  if (!notice || !place) return;
  sessionStorage.removeItem("notice");
  place.textContent = notice;
  place.hidden = false;
  place.scrollIntoView({ block: "center" });
});

document.addEventListener("change", ({ target }) => {
  if (target.type === "file") chooseFiles(target.form, target.files);
});

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    const dropZone = find(".drop");
    if (!dropZone || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    dropZone.classList.toggle("over", type === "dragover");
    if (type === "drop") chooseFiles(dropZone.closest("form"), event.dataTransfer.files);
  });
}
