// The tool calls of a run that wait for someone's word.

import { get, path, post } from "./api.js";
import { acting, ask } from "./dialogs.js";
import { html } from "./dom.js";
import { card, code, field, json } from "./widgets.js";

export const loadApprovals = async ({ id, status }) =>
  status === "waiting" ? (await get("v1/approvals", { run_id: id })).items : [];

export const approvalsCard = (approvals) =>
  card(
    "Waiting for approval",
    approvals.map((call) =>
      html(
        "div",
        { "data-key": call.token },
        html("p", {}, "The model wants to call ", code(call.tool), " with:"),
        json(call.args, `Arguments of ${call.tool}`),
        html("div", { class: "actions" }, button(call, false), button(call, true)),
      ),
    ),
  );

function button({ token, tool, args }, approved) {
  const verb = approved ? "Approve" : "Deny";
  async function answer() {
    const content = [
      json(args, "Arguments"),
      !approved && field("What to tell the model (optional)", { name: "message" }),
    ];
    const given = await ask(`${verb} the call of ${tool}?`, content, verb, { danger: !approved });
    if (!given) return null;
    await post(path`v1/approvals/${token}`, { approved, message: given.message || null });
    return `${approved ? "Approved" : "Denied"} the call of ${tool}.`;
  }
  return html("button", { "aria-label": `${verb} ${tool}`, onclick: acting(answer) }, verb);
}
