// An agent that does each task on its command line at once, and reports its steps over gRPC.
//   firsthand run -- node agent.js "Count the files." "Say what day it is."
const { exec } = require("node:child_process");
const { once } = require("node:events");
const path = require("node:path");
const { promisify } = require("node:util");
const grpc = require("@grpc/grpc-js");
const protoLoader = require("@grpc/proto-loader");

const PROTO = path.join(__dirname, "../../proto/firsthand_proto/v1/ledger.proto");
const { Ledger } = grpc.loadPackageDefinition(protoLoader.loadSync(PROTO)).firsthand.v1;
const ledger = new Ledger(new URL(process.env.FIRSTHAND_PROXY_URL).host, grpc.credentials.createInsecure());

const parameters = { type: "object", properties: { command: { type: "string" } }, required: ["command"] };
const tools = [{ type: "function", function: { name: "bash", parameters } }];

async function ask(messages) {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
    body: JSON.stringify({ model: "gpt-6.1-sol", messages, tools }),
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).choices[0].message;
}

function execute(command) {
  return new Promise((resolve) => {
    exec(command, (error, stdout, stderr) => resolve({ returncode: error?.code ?? 0, output: stdout + stderr }));
  });
}

async function work(task) {
  const run = await promisify(ledger.openRun).call(ledger, { name: task, labels: { language: "node" } });
  const stream = ledger.append();
  async function report(step) {
    const event = { kind: "unit", payload: Buffer.from(JSON.stringify(step)) };
    stream.write({ batches: [{ run: run.id, events: [event] }] });
    await once(stream, "data"); // the answer means that the step is durable
  }

  const messages = [{ role: "user", content: task }];
  await report({ kind: "user_text", text: task });
  while (messages.at(-1).role !== "assistant") {
    const reply = await ask(messages);
    messages.push(reply);
    if (reply.content) await report({ kind: "model_text", text: reply.content });
    for (const { id, function: called } of reply.tool_calls ?? []) {
      await report({ kind: "tool_input", text: called.arguments, tool: called.name, call_id: id });
      const content = JSON.stringify(await execute(JSON.parse(called.arguments).command));
      await report({ kind: "tool_result", text: content, call_id: id });
      messages.push({ role: "tool", tool_call_id: id, content });
    }
  }
  stream.end();
  await promisify(ledger.closeRun).call(ledger, { run: run.id });
  console.log(messages.at(-1).content);
}

Promise.all(process.argv.slice(2).map(work)).finally(() => ledger.close());
