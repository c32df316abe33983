// The form that takes a table from a file to a fit.
// Each column has a <select>, whose value is its role and whose data-role is the column's name.
const PREVIEW_BYTES = 1 << 20;
const NEWLINE = 10;
const SINGLE_ROLES = ["episode", "time", "reward", "action", "propensity", "terminated", "truncated", "until"];
const MEASUREMENT_ROLES = ["feature", "categorical"];
const OPTIONAL_ROLES = ["time", "action", "propensity", "terminated", "truncated"];
const FILE_FIELDS = ["encoding", "sheet", "header_row", "separator"];
const READING_FIELDS = ["reward", "episode", "ending", "period", "until", "timezone", "reward_timing", "dates", "decimal", ...FILE_FIELDS];

// The last upload, which is not repeated if only the fit's options change.
let lastUpload = {};
// For a column's name, that of the column which seems to hold its next value.
let nextValueColumns = new Map();

const mediaType = (file) => (/\.(csv|tsv|txt)$/i.test(file.name) ? "text/csv" : "application/octet-stream");
const roleSelects = () => findAll("#columns select");
const columnName = (select) => select.dataset.role;
// The field for the value that means "ended", beside a column's <select>.
const endingValueField = (select) => select.nextElementSibling;

// The part of a file to preview. A text file shows its columns in its first lines.
async function previewPart(file, encoding) {
  const isUtf16 = /16/.test(encoding);
  if (file.size <= PREVIEW_BYTES || mediaType(file) !== "text/csv" || isUtf16) return file;
  const bytes = new Uint8Array(await file.slice(0, PREVIEW_BYTES).arrayBuffer());
  const lastNewline = bytes.lastIndexOf(NEWLINE);
  return lastNewline > PREVIEW_BYTES * 0.9 ? file.slice(0, lastNewline + 1) : file;
}

function hideLaterSteps(hidden) {
  find("#rest").hidden = hidden;
  find("#go").hidden = hidden;
}

async function showColumns(form) {
  const [file] = form.elements.file.files;
  const encoding = form.elements.encoding.value.trim();
  hideLaterSteps(true);
  if (!file) return;
  find("#file-name").textContent = file.name;
  find("#sheet").hidden = !/\.xls[xm]$/i.test(file.name) && !form.elements.sheet.value;
  const query = new URLSearchParams(FILE_FIELDS.map((name) => [name, form.elements[name].value.trim()]).filter(([, value]) => value));
  const preview = await post(`${ROOT}/datasets/preview?${query}`, await previewPart(file, encoding), mediaType(file));
  // A corrected file keeps what was chosen for it, and another file starts afresh.
  const listedNames = roleSelects().map(columnName);
  const newNames = preview.columns.map((column) => column.name);
  if (listedNames.join("\n") !== newNames.join("\n")) listColumns(preview);
  hideLaterSteps(false);
  showQuestions();
  find("#rest h2").focus();
}

function columnRow(column) {
  const row = find("#column").content.firstElementChild.cloneNode(true);
  const select = find("select", row);
  row.cells[0].textContent = column.name;
  row.cells[1].textContent = column.examples.join(" · ");
  select.dataset.role = column.name;
  if (column.role !== "next") find("[value=next]", select).remove();
  select.value = column.role ?? "";
  // The server gives a column of this name a role, unless it is told otherwise.
  if (column.reserved) select.dataset.reserved = column.role ?? (/^timeout$/i.test(column.name) ? "truncated" : "ending");
  select.ariaLabel = `Role of ${column.name}`;
  return row;
}

function listColumns(preview) {
  for (const field of findAll("#reading [name], [data-without] [name]")) field.value = "";
  nextValueColumns = new Map(Object.entries(preview.next_values));
  find("#columns").replaceChildren(...preview.columns.map(columnRow));
  const unlistedCount = preview.n_columns - preview.columns.length;
  const note = find("#more-columns");
  note.hidden = unlistedCount < 2;
  note.textContent = `${formatNumber(unlistedCount)} more columns are taken as measurements.`;
}

// Asks only what the roles leave open.
function showQuestions() {
  const selects = roleSelects();
  const hasRole = (role) => selects.some((select) => select.value === role);
  for (const label of findAll("[data-without]")) label.hidden = label.dataset.without.split(" ").some(hasRole);
  // A table of transitions needs no more than its reward.
  const isLog = !hasRole("next");
  for (const field of findAll("[data-without] select")) {
    field.required = !field.parentNode.hidden && (isLog || field.name === "reward");
  }
  for (const select of selects) endingValueField(select).hidden = !["terminated", "truncated"].includes(select.value);
  find("[data-needs-action]").hidden = !hasRole("action");
}

// The columns to name as features. With none named the server chooses, which will do unless it
// would drop a column that is marked as a measurement.
function listedFeatures(form) {
  const roles = new Map(roleSelects().map((select) => [columnName(select), select.value]));
  const names = [...roles.keys()];
  const measurements = names.filter((name) => MEASUREMENT_ROLES.includes(roles.get(name)));
  const hasNextValue = (name) => {
    if (!nextValueColumns.has(name)) return false;
    const partner = nextValueColumns.get(name);
    return !roles.has(partner) || roles.get(partner) === "next";
  };
  const next = names.find((name) => roles.get(name) === "next");
  const unpaired = measurements.find((name) => !hasNextValue(name));
  if (next && unpaired) {
    throw new Error(`${next} is marked as a next value, so each row is one transition, but ${unpaired} has no next value. Leave ${unpaired} out or, if this is a log, give ${next} another role.`);
  }
  const keepsLeaks = Boolean(form.elements.leaks.value);
  const measuresNextValue = [...nextValueColumns.values()].some((name) => measurements.includes(name));
  if (!keepsLeaks && !measuresNextValue) return [];
  if (!find("#more-columns").hidden) {
    throw new Error("The table has more columns than this form can list; upload it through the API, with features.");
  }
  return measurements;
}

// Adds the columns' roles to `query`. Returns the column of each single role that is taken.
function addRoles(query) {
  const columnOfRole = {};
  for (const select of roleSelects()) {
    const name = columnName(select);
    const role = select.value;
    if (columnOfRole[role]) throw new Error(`Both ${columnOfRole[role]} and ${name} are marked as the ${role}; change one.`);
    if (SINGLE_ROLES.includes(role)) {
      columnOfRole[role] = name;
      const endingValue = endingValueField(select);
      query.set(role, endingValue.value && !endingValue.hidden ? `${name}:${endingValue.value.trim()}` : name);
    } else if (!["feature", "next"].includes(role)) {
      query.append(role, name);
    }
  }
  return columnOfRole;
}

// Keeps the server from giving a measurement the role that its name suggests.
function releaseReservedNames(query, columnOfRole) {
  for (const select of findAll("#columns [data-reserved]")) {
    const reservedRole = select.dataset.reserved;
    if (!MEASUREMENT_ROLES.includes(select.value) || columnOfRole[reservedRole]) continue;
    if (!OPTIONAL_ROLES.includes(reservedRole)) {
      throw new Error(`A column named ${columnName(select)} cannot be a measurement. Rename it in the file, or leave it out.`);
    }
    query.set(reservedRole, "none");
  }
}

// The query string of the upload.
function uploadQuery(form) {
  const query = new URLSearchParams({ name: form.elements.file.files[0].name, time: "none", action: "none", propensity: "none" });
  const columnOfRole = addRoles(query);
  releaseReservedNames(query, columnOfRole);
  for (const name of listedFeatures(form)) query.append("features", name);
  // With no word on time, the server looks for a column that should have been it.
  const hasColumnNamedTime = roleSelects().some((select) => /^time$/i.test(columnName(select)));
  if (!columnOfRole.time && !hasColumnNamedTime) query.delete("time");
  for (const name of READING_FIELDS) {
    const field = form.elements[name];
    if (field.value.trim() && !field.closest("[hidden]")) query.set(name, field.value.trim());
  }
  return query.toString();
}

function offerBlamedFields(error) {
  if (/encoding/.test(error.message)) find("#encoding").hidden = false;
  if (/sheet/.test(error.message)) find("#sheet").hidden = false;
  if (/header/.test(error.message)) find("#layout").open = true;
}

async function uploadAndFit(form) {
  const [file] = form.elements.file.files;
  const query = uploadQuery(form);
  const status = find("#go [role=status]");
  try {
    if (lastUpload.file !== file || lastUpload.query !== query) {
      // A browser refuses to read a file that has changed since it was chosen.
      await file.slice(0, 1).arrayBuffer().catch(() => {
        form.elements.file.value = "";
        throw new Error("The file has changed since you chose it. Choose it again; the roles are kept.");
      });
      status.textContent = "Uploading…";
      const dataset = await post(`${ROOT}/datasets?${query}`, file, mediaType(file));
      lastUpload = { file, query, datasetId: dataset.id };
    }
    await startFit(form, lastUpload.datasetId);
  } catch (error) {
    if (/period|until|zone|dates=|decimal/.test(error.message)) find("#reading").open = true;
    offerBlamedFields(error);
    throw error;
  } finally {
    status.textContent = "";
  }
}

function onFileChosen(form) {
  return withAlert(form, () => showColumns(form).catch((error) => {
    offerBlamedFields(error);
    throw error;
  }));
}

document.addEventListener("change", ({ target }) => {
  if (target.name === "file" || FILE_FIELDS.includes(target.name)) onFileChosen(target.form);
  if (target.matches("#columns select")) showQuestions();
});

// Going back restores the file, but not what was built from it.
addEventListener("pageshow", () => setTimeout(() => {
  const form = find("[data-submit=upload]");
  if (form?.elements.file.files.length && find("#rest").hidden) onFileChosen(form);
}));

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    const dropZone = find(".drop");
    if (!dropZone || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    dropZone.classList.toggle("over", type === "dragover");
    if (type !== "drop") return;
    find("input", dropZone).files = event.dataTransfer.files;
    onFileChosen(dropZone.closest("form"));
  });
}

SUBMIT_HANDLERS.upload = uploadAndFit;
