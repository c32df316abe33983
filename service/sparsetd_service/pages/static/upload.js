// The form that takes a table from a file to a fit.
const PREVIEW_BYTES = 1 << 20;
const NEWLINE = 10;

// The last upload, which is not repeated if only the fit's options change.
let lastUpload = null;
// Counts the previews, so that the late answer to an earlier one is dropped.
let nPreviews = 0;
// The `fileOptions` under which the listed columns were found.
let previewedWith = "";

const fileOptions = (form) => new URLSearchParams(givenOptions(form).filter(([name]) => FILE_OPTIONS.includes(name))).toString();

// The part of a file to preview. A text file shows its columns in its first lines.
async function previewPart(file) {
  if (file.size <= PREVIEW_BYTES || mediaType(file) !== "text/csv") return file;
  const bytes = new Uint8Array(await file.slice(0, PREVIEW_BYTES).arrayBuffer());
  const lastNewline = bytes.lastIndexOf(NEWLINE);
  // UTF-16, which has zero bytes, must not be cut between the two bytes of a newline.
  return lastNewline > PREVIEW_BYTES * 0.9 && !bytes.includes(0) ? file.slice(0, lastNewline + 1) : file;
}

async function previewFile(form) {
  const file = chosenFile;
  const number = ++nPreviews;
  lastUpload = null;
  clearError(form);
  find("#rest").hidden = true;
  find("#looking").hidden = false;
  try {
    const preview = await post(`${ROOT}/datasets/preview?${fileOptions(form)}`, await previewPart(file), mediaType(file));
    if (number !== nPreviews) return;
    // A file with the same columns keeps the roles that were chosen.
    const hasSameColumns = JSON.stringify(preview.names) === JSON.stringify(tablePreview?.names);
    showTable(form, preview, hasSameColumns ? chosenRoles() : []);
    find("#rest h2").focus();
    rememberForm(form);
  } catch (error) {
    if (number === nPreviews) showError(form, error);
  } finally {
    if (number === nPreviews) find("#looking").hidden = true;
  }
}

function showTable(form, preview, roles) {
  previewedWith = fileOptions(form);
  listColumns(preview, roles);
  find("#rest").hidden = false;
  followRoles(form);
}

function followRoles(form) {
  showOpenFields(form);
  find("[data-needs-action]", form).hidden = columnWithRole("action") === undefined;
  const { reward, ending } = form.elements;
  const someEnd = columnWithRole("terminated") !== undefined || ending.value === "terminated";
  form.toggleAttribute("data-counts-time-left", someEnd && reward.value === "1" && !reward.closest("label").hidden);
  const isUploaded = lastUpload?.reading === readingChoices(form);
  setUnits(form, isUploaded ? lastUpload.units : expectedUnits(form));
  const length = Number(chosenPeriod(form));
  const note = find("#step-note");
  note.hidden = !length || !columnWithRole("time") || Boolean(stepUnits.time_unit);
  note.textContent = `One step is ${formatNumber(length)} in the units of ${columnWithRole("time")}.`;
}

// Rows with a start and a stop are cut into periods of 1, unless another length is given.
const chosenPeriod = (form) => form.elements.period.value.trim().toLowerCase() || (columnWithRole("stop") ? "1" : "");

// How long a step will be, as far as the form can tell before the upload.
function expectedUnits(form) {
  const period = chosenPeriod(form);
  const ofColumn = tablePreview.columns.find(({ name }) => name === columnWithRole("time"))?.units;
  if (Object.hasOwn(SECONDS_IN, period)) return { step_length: 1, time_unit: period };
  if (Number(period) > 0) return { step_length: Number(period), time_unit: ofColumn?.time_unit };
  return !period && ofColumn?.step_length ? ofColumn : {};
}

const readingChoices = (form) => JSON.stringify([chosenRoles(), givenOptions(form)]);

async function uploadAndFit(form) {
  if (chosenFile && (find("#rest").hidden || previewedWith !== fileOptions(form))) {
    previewFile(form);
    return;
  }
  if (find("#rest").hidden) throw new Error("Choose a file first.");
  const reading = readingChoices(form);
  if (lastUpload?.reading !== reading) {
    const query = new URLSearchParams([["name", find(".drop", form).dataset.name], ...givenOptions(form)]);
    addRoles(query);
    const dataset = await sendFile(form, "/datasets", query);
    lastUpload = { reading, datasetId: dataset.id, units: dataset.units };
    confirmUnits(form, dataset.units);
  }
  await startFit(form, lastUpload.datasetId).catch((error) => {
    if (error.status !== 404) throw error;
    lastUpload = null;
    throw new Error("The uploaded table has been deleted since. Try again to upload it anew.");
  });
}

SUBMIT_HANDLERS.upload = uploadAndFit;
FILE_HANDLERS.upload = previewFile;

FORM_MEMORIES.upload = {
  save: (form) => !find("#rest").hidden && { name: find(".drop", form).dataset.name, preview: tablePreview, roles: chosenRoles(), lastUpload },
  restore(form, saved) {
    lastUpload = saved.lastUpload;
    showFileName(form, saved.name);
    showTable(form, saved.preview, saved.roles);
  },
};

document.addEventListener("change", ({ target }) => {
  const { form } = target;
  if (form?.dataset.submit !== "upload" || target.type === "file") return;
  // The answer to a question waits for its button.
  if (FILE_OPTIONS.includes(target.name) && chosenFile && !find(".question")) previewFile(form);
  else if (!find("#rest").hidden) followRoles(form);
});

// If the form followed only on leaving the field, its button would move from under the click.
document.addEventListener("input", ({ target }) => {
  if (target.name === "period" && target.form.dataset.submit === "upload") followRoles(target.form);
});
