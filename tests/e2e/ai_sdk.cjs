// Asks through the AI SDK's OpenAI-compatible provider, whole and streamed, and prints what it read.
// Standard input: {"url": ..., "asks": [{"id": ..., "request": {...}, "stream": true}]}
const { readFileSync } = require("node:fs");
const { createOpenAICompatible } = require("@ai-sdk/openai-compatible");
const { generateText, jsonSchema, streamText } = require("ai");

async function ask(url, { id, request, stream }) {
  const provider = createOpenAICompatible({
    name: "sidecar",
    baseURL: `${url}/v1`,
    // The case's own fields go on the wire, since the judge reads the request too.
    transformRequestBody: (body) => ({ ...body, ...request, model: id }),
  });
  const offered = (request.tools ?? []).map(({ function: f }) => [f.name, { inputSchema: jsonSchema(f.parameters) }]);
  const errors = [];
  const options = { model: provider(id), prompt: "Go.", tools: Object.fromEntries(offered), maxRetries: 0 };
  try {
    const result = stream
      ? streamText({ ...options, onError: ({ error }) => errors.push(String(error)) })
      : await generateText(options);
    const calls = await result.toolCalls;
    errors.push(...calls.filter((call) => call.invalid).map((call) => String(call.error)));
    return { content: await result.text, calls: calls.map((call) => [call.toolName, call.input]), errors };
  } catch (error) {
    return { errors: [...errors, String(error)] };
  }
}

async function main() {
  const { url, asks } = JSON.parse(readFileSync(0, "utf8"));
  const seen = [];
  for (const each of asks) seen.push(await ask(url, each));
  console.log(JSON.stringify(seen));
}

globalThis.AI_SDK_LOG_WARNINGS = false;
main();
