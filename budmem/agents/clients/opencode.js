// budmem install writes this file, and replaces any change made to it.
// It hands OpenCode's events to `budmem hook`, and does nothing for a teammate who lacks budmem.
import { execFile } from "node:child_process";

const TIMEOUT_MS = 60_000;
const LATEST_MESSAGES = 200;
const GUARDED = ["bash", "write", "edit", "apply_patch"];
// Only its system prompt marks the request that names a session, which may go to another model.
const TITLE_PROMPT = "You are a title generator";
// `opencode run` exits when its session is idle, before another prompt could reach the model.
const EXITS = process.argv.includes("run");

// Attachments are left out, because they can run to megabytes.
const texts = (parts) => parts.filter(({ type }) => type === "text");

const marked = (part) =>
  part.type === "text"
    ? { ...part, metadata: { ...part.metadata, budmem: { typed: false } } }
    : part;

export const Budmem = async ({ client, directory }) => {
  // The user's copy and the project's may both be loaded.
  const owners = (globalThis.budmemPlugins ??= {});
  if ((owners[directory] ??= import.meta.url) !== import.meta.url) return {};

  // Plugins share one client, and a prompt that one of them sends would pass for the user's.
  for (const method of ["prompt", "promptAsync"]) {
    const send = client.session[method].bind(client.session);
    client.session[method] = (options) => {
      const parts = options?.body?.parts?.map(marked);
      return send({ ...options, body: { ...options?.body, parts } });
    };
  }

  // A subagent has a session of its own. This finds the one that the user began, or nothing if it cannot be read.
  const tops = new Map();
  const topOf = (id) => {
    if (!tops.has(id)) {
      const top = client.session
        .get({ path: { id } })
        .then(({ data }) => (data.parentID ? topOf(data.parentID) : id));
      tops.set(
        id,
        top.catch(() => void tops.delete(id)),
      );
    }
    return tops.get(id);
  };

  const ask = async (name, session, more) => {
    const event = {
      hook_event_name: name,
      session_id: session,
      conversation_id: await topOf(session),
      cwd: directory,
      ...more,
    };
    return new Promise((resolve) => {
      const words = ["hook", "--client", "opencode"];
      const options = { cwd: directory, timeout: TIMEOUT_MS };
      const hook = execFile("budmem", words, options, (_, answer) =>
        resolve(answer),
      );
      hook.stdin?.on("error", () => {});
      hook.stdin?.end(JSON.stringify(event));
    })
      .then(JSON.parse)
      .catch(() => ({}));
  };

  const starts = new Map();
  const start = (session) => {
    const name = "experimental.chat.system.transform";
    if (!starts.has(session))
      starts.set(
        session,
        pending.then(() => ask(name, session, { source: "resume" })),
      );
    return starts.get(session);
  };

  // In a subagent's session, an agent writes the user's messages.
  const conversation = async (id) => {
    const path = { id };
    const query = { limit: LATEST_MESSAGES };
    try {
      if ((await topOf(id)) !== id) return { delegated: true };
      const { data } = await client.session.messages({ path, query });
      const messages = data
        .filter(({ info }) => info.role === "user")
        .map(({ info: { role }, parts }) => ({
          info: { role },
          parts: texts(parts),
        }));
      const { error } = data.at(-1)?.info ?? {};
      return { messages, interrupted: Boolean(error) };
    } catch {
      return { delegated: true };
    }
  };

  let pending = Promise.resolve();

  const show = (message) => {
    const body = { message, variant: "info" };
    if (message) client.tui.showToast({ body }).catch(() => {});
  };

  // The turn goes on with the same agent and model, which would otherwise be the default ones.
  const latest = new Map();
  const continuations = new Map();
  const goOn = (id, answer) => {
    show(answer.for_user);
    if (!answer.continuation) return;
    continuations.set(id, answer.continuation);
    const parts = [{ type: "text", text: answer.continuation }];
    const body = { ...latest.get(id), parts };
    client.session.promptAsync({ path: { id }, body }).catch(() => {});
  };

  return {
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      if (!sessionID || system[0]?.startsWith(TITLE_PROMPT)) return;
      const answer = await start(sessionID);
      if (answer.for_agent) system.push(answer.for_agent);
    },

    "command.execute.before": async (_, { parts }) => {
      for (const part of parts) Object.assign(part, marked(part));
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      const { agent, model } = message;
      latest.set(sessionID, { agent, model });
      const continuation = continuations.get(sessionID);
      if (continuation && parts[0]?.text === continuation) return;
      await start(sessionID);
      const more = { parts: texts(parts), ...(await conversation(sessionID)) };
      const answer = await ask("chat.message", sessionID, more);
      show(answer.for_user);
      if (answer.for_agent && parts.length)
        parts.push({
          id: `${parts.at(-1).id}b`, // parts are kept in the order of their ids
          messageID: message.id,
          sessionID,
          type: "text",
          synthetic: true,
          text: answer.for_agent,
        });
    },

    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (!GUARDED.includes(tool)) return;
      const call = { tool_name: tool, tool_input: args };
      const answer = await ask("tool.execute.before", sessionID, call);
      if (answer.denial) throw new Error(answer.denial);
    },

    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      if (!result || ![...GUARDED, "read"].includes(tool)) return;
      const exit = result.metadata?.exit;
      const { output } = result;
      const call = { tool_name: tool, tool_input: args, exit, output };
      const answer = await ask("tool.execute.after", sessionID, call);
      if (answer.for_agent) result.output += `\n\n${answer.for_agent}`;
    },

    event: async ({ event: { type, properties } }) => {
      if (type !== "session.idle" && type !== "session.compacted") return;
      const id = properties.sessionID;
      if (type === "session.compacted") starts.delete(id);
      const sent = conversation(id)
        .then((more) => ask(type, id, { ...more, exits: EXITS }))
        .then((answer) => goOn(id, answer));
      pending = pending.then(() => sent);
    },

    // Nothing waits for an event's handler, and `opencode run` ends as soon as the session is idle.
    dispose: () => pending,
  };
};
