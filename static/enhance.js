// Every page works without this file.
document.documentElement.classList.add("scripted");

const announce = (text) => (document.getElementById("announcer").textContent = text);

// A result that no longer matches the form is dimmed until its replacement arrives.
let typedSinceRequest = false;
document.addEventListener("htmx:before:request", () => (typedSinceRequest = false));

document.addEventListener("input", ({ target }) => {
  const live = target.closest("[data-live]");
  if (!live) return;
  typedSinceRequest = true;
  document.getElementById(live.dataset.live).classList.add("stale");
  const field = target.closest(".field.invalid");
  if (!field) return;
  field.classList.remove("invalid");
  field.querySelector(".error").textContent = "";
  target.removeAttribute("aria-invalid");
  if (!document.querySelector(".field.invalid")) document.querySelector(".error-summary")?.remove();
});

document.addEventListener("htmx:after:swap", ({ detail }) => {
  const result = detail.ctx.target;
  result.classList.remove("failed");
  if (!typedSinceRequest) result.classList.remove("stale");
  const headline = result.querySelector(".headline");
  if (headline) announce(headline.textContent);
  addCopyButtons();
});

// What a failed update or search leaves on screen may be another patient's, so it goes.
function showFailure({ target, sourceElement, sourceEvent }) {
  const notice = Object.assign(document.createElement("p"), { className: "notice caution failure" });
  const isPolling = sourceEvent?.type === "every";
  const text = `The server didn’t answer, so ${isPolling ? "this isn’t up to date" : "nothing is shown for these values"}.`;
  notice.append(`${text} `);
  target.querySelector(":scope > .failure")?.remove();
  target.classList.remove("stale");
  announce(text);
  if (isPolling) return target.prepend(notice);
  const again = Object.assign(document.createElement("button"), { type: "button", className: "link" });
  again.textContent = "Try again";
  again.addEventListener("click", () => sourceElement.dispatchEvent(new Event(sourceEvent.type, { bubbles: true })));
  notice.append(again);
  // Choices within it are part of the form, so then it is only hidden.
  if (!target.querySelector("input:not([type=hidden]), select")) return target.replaceChildren(notice);
  target.classList.add("failed");
  target.prepend(notice);
}

document.addEventListener("htmx:error", ({ detail }) => {
  if (detail.ctx?.target) showFailure(detail.ctx);
});

// A proxy's error page isn't ours to show.
document.addEventListener("htmx:after:request", (event) => {
  const { response, text } = event.detail.ctx;
  if (response.status < 500 || text.includes("data-live-error")) return;
  event.preventDefault();
  showFailure(event.detail.ctx);
});

// Enter presses the button nearest to the field, where a browser would press the form's first.
document.addEventListener("keydown", (event) => {
  const field = event.target;
  if (event.key !== "Enter" || event.isComposing || !field.matches("input:not([type=file], [type=submit])")) return;
  const buttons = [...(field.form?.elements ?? [])].filter(
    (each) => each.matches("button:not(.link, :disabled, details:not([open]) *)") && each.type === "submit",
  );
  const follows = (button) => field.compareDocumentPosition(button) & Node.DOCUMENT_POSITION_FOLLOWING;
  for (let around = field.parentElement; around; around = around.parentElement) {
    const near = buttons.filter((button) => around.contains(button));
    if (!near.length) continue;
    event.preventDefault();
    return field.form.requestSubmit(near.find(follows) ?? near[0]);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.type !== "file" || !target.files.length) return;
  const megabytes = [...target.files].reduce((sum, file) => sum + file.size, 0) / 1e6;
  const limit = Number(target.dataset.limitMb);
  const tooLarge = `These files come to ${Math.ceil(megabytes)} MB, and the limit is ${limit} MB. Leave out the CT images.`;
  target.setCustomValidity(megabytes > limit ? tooLarge : "");
  if (target.reportValidity() && "auto" in target.dataset) {
    target.closest(".drop").classList.add("busy");
    announce("Uploading");
    const upload = target.closest(".drop").nextElementSibling;
    target.form.requestSubmit(upload?.matches("button.without-script") ? upload : null);
  }
});

document.addEventListener("change", ({ target }) => {
  if ("switch" in target.dataset) target.form.requestSubmit(target.nextElementSibling);
});

addEventListener("pageshow", () => document.querySelector(".drop.busy")?.classList.remove("busy"));

for (const drop of document.querySelectorAll(".drop")) {
  drop.addEventListener("dragover", (event) => {
    event.preventDefault();
    drop.classList.add("over");
  });
  drop.addEventListener("dragleave", () => drop.classList.remove("over"));
  drop.addEventListener("drop", (event) => {
    event.preventDefault();
    drop.classList.remove("over");
    const input = drop.querySelector("input");
    input.files = event.dataTransfer.files;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  });
}

function addCopyButtons() {
  if (!navigator.clipboard) return;
  for (const text of document.querySelectorAll("[data-copy]")) {
    text.removeAttribute("data-copy");
    const button = Object.assign(document.createElement("button"), { type: "button", className: "link copy" });
    button.textContent = "Copy";
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(text.textContent);
      announce((button.textContent = "Copied"));
    });
    text.after(button);
  }
}
addCopyButtons();

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-print]")) print();
});

addEventListener("beforeprint", () => {
  for (const image of document.images) image.loading = "eager";
  for (const folded of document.querySelectorAll(".result details.card, details.note")) folded.open = true;
});
