// Run by sdks.rs, which scripts the providers. Each SDK puts the replies together with its own helpers.
import assert from "node:assert/strict";
import test from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";

const { GATEWAY: url, ROWEL_TOKEN: apiKey } = process.env;
const anthropic = new Anthropic({ baseURL: url, apiKey, maxRetries: 0 });
const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
const google = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: url } });
const schema = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const question = "What is the weather?";

// Each asks, answers the call with "sunny", and returns the call's input, the answer and the cached tokens.
const clients = {
  async anthropic(model, streams) {
    const messages = [{ role: "user", content: question }];
    const request = { model, max_tokens: 2000, messages, tools: [{ name: "weather", input_schema: schema }] };
    const ask = () => (streams ? anthropic.messages.stream(request).finalMessage() : anthropic.messages.create(request));
    const { content } = await ask();
    const call = content.find((block) => block.type === "tool_use");
    messages.push({ role: "assistant", content });
    messages.push({ role: "user", content: [{ type: "tool_result", tool_use_id: call.id, content: "sunny" }] });
    const reply = await ask();
    return [call.input, reply.content[0].text, reply.usage.cache_read_input_tokens];
  },

  async chat(model, streams) {
    const messages = [{ role: "user", content: question }];
    const request = { model, messages, tools: [{ type: "function", function: { name: "weather", parameters: schema } }] };
    const { completions } = openai.chat;
    const ask = () =>
      streams
        ? completions.stream({ ...request, stream_options: { include_usage: true } }).finalChatCompletion()
        : completions.create(request);
    const { message } = (await ask()).choices[0];
    const [call] = message.tool_calls;
    messages.push(message, { role: "tool", tool_call_id: call.id, content: "sunny" });
    const { choices, usage } = await ask();
    return [JSON.parse(call.function.arguments), choices[0].message.content, usage.prompt_tokens_details.cached_tokens];
  },

  async responses(model, streams) {
    const input = [{ role: "user", content: question }];
    const request = { model, input, store: false, tools: [{ type: "function", name: "weather", parameters: schema }] };
    const ask = async () => {
      const reply = await (streams ? openai.responses.stream(request).finalResponse() : openai.responses.create(request));
      if (reply.status === "failed") throw new Error(reply.error.message);
      return reply;
    };
    const { output } = await ask();
    const call = output.find((item) => item.type === "function_call");
    input.push(...output, { type: "function_call_output", call_id: call.call_id, output: "sunny" });
    const reply = await ask();
    return [JSON.parse(call.arguments), reply.output[0].content[0].text, reply.usage.input_tokens_details.cached_tokens];
  },

  async gemini(model, streams) {
    const tools = [{ functionDeclarations: [{ name: "weather", parameters: schema }] }];
    const chat = google.chats.create({ model, config: { tools } });
    const ask = async (message) => {
      if (!streams) return [await chat.sendMessage({ message })];
      const chunks = [];
      for await (const chunk of await chat.sendMessageStream({ message })) chunks.push(chunk);
      return chunks;
    };
    const [{ id, name, args }] = (await ask(question)).flatMap((chunk) => chunk.functionCalls ?? []);
    const chunks = await ask({ functionResponse: { id, name, response: { output: "sunny" } } });
    return [args, chunks.map((chunk) => chunk.text).join(""), chunks.at(-1).usageMetadata.cachedContentTokenCount];
  },
};

for (const [client, converse] of Object.entries(clients)) {
  for (const provider of Object.keys(clients)) {
    for (const streams of [true, false]) {
      test(`${client} on ${provider}: a ${streams ? "streamed" : "whole"} tool round`, async () => {
        assert.deepEqual(await converse(`${provider}/m`, streams), [{ city: "Zürich" }, "It is sunny.", 30]);
      });
    }
    test(`${client} on ${provider}: a refusal keeps its status and words`, () =>
      assert.rejects(converse(`${provider}/wrong`, true), { status: 400, message: /no such colour/ }));
    test(`${client} on ${provider}: half an answer is an error`, () =>
      assert.rejects(converse(`${provider}/cut`, true), { message: /was interrupted/ }));
  }
}
