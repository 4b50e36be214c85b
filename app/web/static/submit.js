// Keeps the count of cells and downloads up with the form, and starts from an example without losing the rest.

const form = document.getElementById("job");
const PAUSE_MS = 300;
let timer, latest = 0;

async function estimate() {
  const body = new FormData(form);
  for (const name of ["archive", "archive_file", "program_file", "inputs_file", "form_key"]) body.delete(name);
  for (const file of form.elements.program_file.files) body.set("program", file.name);
  const mine = ++latest;
  const response = await fetch("/submit/estimate", { method: "POST", body }).catch(() => null);
  const html = response?.ok && (await response.text());
  if (mine !== latest) return;
  const box = document.getElementById("estimate");
  if (html) box.innerHTML = html;
  else if (response?.status === 401) box.textContent = "You are no longer signed in. Run asks for a token, and keeps the form.";
  else box.textContent = "The cells cannot be counted just now.";
}

form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(estimate, PAUSE_MS);
});
// The server refuses so large a request unread, and so could not give the form back.
const { archive_file: archive, program_file: program, inputs_file: inputs } = form.elements;
form.addEventListener("change", () => {
  const limit = Number(form.dataset.maxMb);
  // A hidden field is sent too, and could not show what is wrong with it.
  if (form.elements.kind.value !== "program") program.value = inputs.value = "";
  let size = 0;
  for (const field of [program, inputs, archive]) {
    size += field.files[0]?.size ?? 0;
    field.setCustomValidity(field.files[0] && size > limit * 1e6 ? `This server takes up to ${limit} MB.` : "");
  }
});
archive.addEventListener("invalid", () => (archive.closest("details").open = true));
form.elements.preview.hidden = true;

let untouched = form.elements.script.value;
for (const link of form.querySelectorAll("[data-example]")) {
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    const { script, script_file: file } = form.elements;
    if (script.value !== untouched && script.value.trim() && !confirm("Replace your script with the example?")) return;
    const page = new DOMParser().parseFromString(await (await fetch(link.href)).text(), "text/html");
    if (!page.forms.job) return estimate();
    for (const name of ["name", "script"]) form.elements[name].value = page.forms.job.elements[name].value;
    untouched = script.value;
    file.value = "";
    estimate();
  });
}
