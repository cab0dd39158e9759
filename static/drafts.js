// Keeps what is typed in the page's draft on the server, and warns before the sign-in ends.
// The browser itself stores nothing but the draft's random key, in the page's address.
(() => {
  const WARN_SECONDS = 120;
  const { user, key } = document.body.dataset;
  const asLivePart = { "HX-Request": "true" };

  function setKeyInAddress(value) {
    const url = new URL(location);
    if (value) url.searchParams.set("draft", value);
    else url.searchParams.delete("draft");
    history.replaceState(null, "", url);
  }

  // An empty draft's key stays out of bookmarks. This also stops a reload from sending a form again.
  if (!("draft" in document.body.dataset)) setKeyInAddress(null);

  function alertOf(topic, text, action, act) {
    const old = document.querySelector(`#alerts [data-topic=${topic}]`);
    if (old?.firstChild.textContent === text) return;
    old?.remove();
    if (!text) return;
    const notice = Object.assign(document.createElement("p"), { className: "notice caution", textContent: text });
    notice.dataset.topic = topic;
    if (action) {
      const button = Object.assign(document.createElement("button"), { type: "button", textContent: action });
      button.addEventListener("click", act);
      notice.append(button);
    }
    document.getElementById("alerts").append(notice);
  }

  // Keeping: one request at a time, with the latest of each changed form.
  const unkept = new Set();
  let keeping = false;
  let unreachable = false;

  async function send(form, keepalive = false) {
    const body = new URLSearchParams();
    const passwords = [...form.querySelectorAll("[type=password]")].map((each) => each.name);
    for (const [name, value] of new FormData(form)) {
      if (typeof value === "string" && !passwords.includes(name)) body.append(name, value);
    }
    body.set("csrf", document.querySelector("[name=csrf]").value);
    body.set("draft", key);
    body.set("draft_for", form.getAttribute("action") ?? "");
    const response = await fetch("/drafts", { method: "POST", body, headers: asLivePart, keepalive });
    if (response.status >= 502) throw new Error("The server is away.");
    if (response.status === 401 || document.querySelector("#alerts [data-topic=sign-in]")) checkSignIn();
  }

  async function keep() {
    if (keeping) return;
    keeping = true;
    for (const form of unkept) {
      unkept.delete(form);
      unreachable = await send(form).then(() => false, () => true);
      if (!unreachable) continue;
      unkept.add(form);
      setTimeout(keep, 3000);
      break;
    }
    keeping = false;
    if (!unreachable) alertOf("network", "");
  }

  function changed(form) {
    if (!key || !form) return;
    if (new URL(location).searchParams.get("draft") !== key) setKeyInAddress(key);
    unkept.add(form);
    keep();
  }

  document.addEventListener("input", ({ target }) => {
    if (!target.matches("[type=file], [type=password], [data-switch]")) changed(target.form);
  });
  addEventListener("online", keep);
  addEventListener("beforeunload", () => unkept.forEach((form) => send(form, true).catch(() => {})));

  // Sending: once, and not into a network that is known to be down, where the browser's error page follows.
  let sentAt = -Infinity;
  addEventListener("pageshow", () => (sentAt = -Infinity));
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
    if (performance.now() - sentAt < 1000) return event.preventDefault();
    if (navigator.onLine && !unreachable) {
      sentAt = performance.now();
      return;
    }
    event.preventDefault();
    unreachable = !(await fetch("/healthz").then((response) => response.ok, () => false));
    alertOf("network", unreachable ? "The server can’t be reached, so nothing was sent. What you typed is still here: try again in a moment." : "");
    if (unreachable) document.querySelector(".drop.busy")?.classList.remove("busy");
    else if (navigator.onLine) form.requestSubmit(event.submitter);
  });

  // The sign-in: the server is asked, since other tabs keep it alive too.
  let nextCheck;
  const signInAgain = () => location.assign(`/sign-in?next=${encodeURIComponent(location.pathname + location.search)}`);

  async function checkSignIn(method = "GET") {
    const body = method === "POST" ? new URLSearchParams({ csrf: document.querySelector("[name=csrf]").value }) : null;
    const response = await fetch("/drafts/sign-in", { method, body, headers: asLivePart }).catch(() => null);
    const left = response?.ok ? await response.json().catch(() => null) : null;
    clearTimeout(nextCheck);
    if (response?.status === 401) {
      return alertOf("sign-in", "Your sign-in has ended. What you typed is kept for when you sign in again.", "Sign in again", signInAgain);
    }
    const wait = !left ? 30 : left.seconds > WARN_SECONDS ? left.seconds - WARN_SECONDS : Math.min(left.seconds, 15);
    nextCheck = setTimeout(checkSignIn, 1000 * (Math.min(wait, 300) + 1));
    if (!left) return;
    if (left.user !== user) location.replace("/"); // someone else has signed in, in another tab
    else if (left.seconds > WARN_SECONDS) alertOf("sign-in", "");
    else if (left.extendable) alertOf("sign-in", "Your sign-in ends within two minutes.", "Stay signed in", () => checkSignIn("POST"));
    else alertOf("sign-in", "Your sign-in ends within two minutes. What you typed is kept.", "Sign in again", signInAgain);
  }

  if (user && location.pathname !== "/sign-in") {
    nextCheck = setTimeout(checkSignIn, 5000);
    document.addEventListener("visibilitychange", () => document.hidden || checkSignIn());
  }
})();
