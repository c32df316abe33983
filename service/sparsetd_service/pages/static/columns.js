// The table in which each column is given a role.
// A column has a <select>, whose value is its role and whose data-role is the column's name.
const SINGLE_ROLES = ["episode", "time", "stop", "reward", "action", "propensity", "terminated", "truncated", "until"];
const MEASUREMENT_ROLES = ["feature", "categorical", "summed"];
const ENDING_ROLES = ["terminated", "truncated"];
const OPTIONAL_ROLES = ["time", "action", "propensity", "terminated", "truncated"];

// The server's description of the table whose columns are listed.
let tablePreview = null;

const roleSelects = () => findAll("#columns select");
const columnName = (select) => select.dataset.role;
const columnWithRole = (role) => roleSelects().find((select) => select.value === role)?.dataset.role;
// The field for the value that means "ended", beside a column's <select>.
const endingValueField = (select) => select.nextElementSibling;

function addColumnRow(column) {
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
  find("#columns").append(row);
  return select;
}

// A column's <select>. A column that is not listed yet is added; an unknown name gives nothing.
function selectOfColumn(name) {
  const listed = roleSelects().find((select) => columnName(select) === name);
  if (listed || !tablePreview?.names.includes(name)) return listed;
  return addColumnRow({ name, examples: [], role: "feature" });
}

// Each listed column's name, role, and value that means "ended".
function chosenRoles() {
  return roleSelects().map((select) => [columnName(select), select.value, endingValueField(select).value]);
}

function listColumns(preview, roles) {
  tablePreview = preview;
  find("#columns").replaceChildren();
  const selects = new Map(preview.columns.map((column) => [column.name, addColumnRow(column)]));
  for (const [name, role, endingValue] of roles) {
    const select = selects.get(name) ?? selectOfColumn(name);
    select.value = role;
    endingValueField(select).value = endingValue;
  }
  const unlisted = preview.names.filter((name) => name && !selects.has(name));
  find("#more-columns").hidden = !unlisted.length;
  find("#more-columns span").textContent = `${unlisted.length.toLocaleString("en")} more columns count as measurements. Give one another role`;
  find("#unlisted").replaceChildren(...unlisted.map((name) => new Option(name)));
}

// Answers a question with a column, and tells whether the answer was one. Any other answer only
// takes a single role from the column that had it.
function giveRole(role, answer) {
  if (!find("#column")?.content.querySelector(`[value="${role}"]`)) return false;
  // An ending may be given as a column, a colon, and the value that marks it.
  const isEnding = ENDING_ROLES.includes(role) && !tablePreview.names.includes(answer);
  const name = isEnding ? tablePreview.names.findLast((each) => answer.startsWith(`${each}:`)) : answer;
  const select = selectOfColumn(name);
  if (SINGLE_ROLES.includes(role)) {
    // A column that marks no ending after all is a measurement, as the answer says.
    const otherRole = isEnding && answer === "none" ? "feature" : "ignore";
    for (const holder of roleSelects()) if (holder.value === role) holder.value = otherRole;
  }
  if (!select) return false;
  select.value = role;
  endingValueField(select).value = answer.slice(name.length + 1);
  select.dispatchEvent(new Event("change", { bubbles: true }));
  return true;
}

// Shows only the fields that the roles leave open.
function showOpenFields(form) {
  for (const label of findAll("[data-without]")) label.hidden = columnWithRole(label.dataset.without) !== undefined;
  // Where each row is a step, there are no silent periods for an end of observation to bound.
  if (chosenPeriod(form) === "row") form.elements.until.closest("label").hidden = true;
  // A table of transitions needs no more than its reward.
  const isLog = columnWithRole("next") === undefined;
  for (const field of findAll("[data-without] select")) {
    field.required = !field.parentNode.hidden && (isLog || field.name === "reward");
  }
  for (const select of roleSelects()) endingValueField(select).hidden = !ENDING_ROLES.includes(select.value);
  find("#unmarked", form).hidden = columnWithRole("truncated") === undefined;
}

// The columns to name as features. With none named the server chooses, which will do unless it
// would drop a column that is marked as a measurement.
function listedFeatures(keepsLeaks) {
  const roles = new Map(chosenRoles());
  const nextValueColumns = new Map(Object.entries(tablePreview.next_values));
  const names = [...roles.keys()];
  const measurements = names.filter((name) => MEASUREMENT_ROLES.includes(roles.get(name)));
  const hasNextValue = (name) => {
    if (!nextValueColumns.has(name)) return false;
    const partner = nextValueColumns.get(name);
    return !roles.has(partner) || roles.get(partner) === "next";
  };
  const next = columnWithRole("next");
  const unpaired = measurements.find((name) => !hasNextValue(name));
  if (next && unpaired) {
    throw new Error(`${next} is marked as a next value, so each row is one transition, but ${unpaired} has no next value. Leave ${unpaired} out or, if this is a log, give ${next} another role.`);
  }
  const measuresNextValue = [...nextValueColumns.values()].some((name) => measurements.includes(name));
  if (!keepsLeaks && !measuresNextValue) return [];
  return [...measurements, ...tablePreview.names.filter((name) => name && !roles.has(name))];
}

// Adds the columns' roles to `query`.
function addRoles(query) {
  const columnOfRole = {};
  for (const select of roleSelects()) {
    const name = columnName(select);
    const role = select.value;
    if (columnOfRole[role]) throw new Error(`Both ${columnOfRole[role]} and ${name} are marked "${select.selectedOptions[0].text}"; change one.`);
    if (SINGLE_ROLES.includes(role)) {
      columnOfRole[role] = name;
      const endingValue = endingValueField(select);
      query.set(role, endingValue.value && !endingValue.hidden ? `${name}:${endingValue.value.trim()}` : name);
    } else if (!["feature", "next", "factor"].includes(role)) {
      query.append(role, name);
    }
  }
  const factors = roleSelects().filter((select) => select.value === "factor").map(columnName);
  if (factors.length) query.set("reward", [query.get("reward"), ...factors].join("*"));
  releaseReservedNames(query, columnOfRole);
  // The API has no such option: it keeps the columns that are listed.
  const keepsLeaks = query.has("leaks");
  query.delete("leaks");
  for (const name of listedFeatures(keepsLeaks)) query.append("features", name);
}

// Keeps the server from giving a column the role that its name suggests.
function releaseReservedNames(query, columnOfRole) {
  for (const role of ["action", "propensity"]) if (!query.has(role)) query.set(role, "none");
  for (const select of findAll("#columns [data-reserved]")) {
    const reservedRole = select.dataset.reserved;
    if (reservedRole === "time" && !query.has("time")) query.set("time", "none");
    if (!MEASUREMENT_ROLES.includes(select.value) || columnOfRole[reservedRole]) continue;
    if (!OPTIONAL_ROLES.includes(reservedRole)) {
      throw new Error(`A column named ${columnName(select)} cannot be a measurement. Rename it in the file, or leave it out.`);
    }
    query.set(reservedRole, "none");
  }
}

document.addEventListener("change", ({ target }) => {
  if (target.id !== "another-column") return;
  const select = selectOfColumn(target.value);
  if (!select) return;
  target.value = "";
  select.focus();
});

// Enter in that field picks the column, and does not start the fit.
document.addEventListener("keydown", (event) => {
  if (event.target.id !== "another-column" || event.key !== "Enter") return;
  event.preventDefault();
  event.target.dispatchEvent(new Event("change", { bubbles: true }));
});
