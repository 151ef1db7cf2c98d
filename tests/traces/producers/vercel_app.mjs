// The help desk on Vercel's AI SDK. With the argument "legacy", it writes the older ai.* spans.
import { createOpenAI } from "@ai-sdk/openai";
import { LegacyOpenTelemetry, OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const spans = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
spans.register();
registerTelemetry(process.argv[2] === "legacy" ? new LegacyOpenTelemetry() : new OpenTelemetry());

const look_up = tool({
  inputSchema: z.object({ order: z.number() }),
  execute: async ({ order }) => `Order ${order} is in Leeds.`,
});
const shared = {
  model: createOpenAI().chat("gpt-4o"),
  system: "You are a shop's help desk.",
  tools: { look_up },
  stopWhen: stepCountIs(5),
  maxRetries: 0,
};
for (const prompt of ["When do you open?", "Where is order 17?", "Fail now."]) {
  await generateText({ ...shared, prompt }).catch(() => {});
}
await streamText({ ...shared, prompt: "Stream the hours." }).text;
await new Promise((resolve) => setTimeout(resolve, 200));
await spans.shutdown();
