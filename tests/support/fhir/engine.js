// Medplum's FHIR router and in-memory store. Each line of input is a request, and each line of output its answer.
// Whatever is written must pass two validators, each with its own copy of the R4 definitions.
import { createInterface } from "node:readline";
import * as core from "@medplum/core";
import { readJson } from "@medplum/definitions";
import { FhirRouter, MemoryRepository } from "@medplum/fhir-router";
import { Fhir } from "fhir";

const USED = ["Patient", "DocumentReference", "Bundle", "OperationOutcome", "DomainResource", "Resource"];
const resources = readJson("fhir/r4/profiles-resources.json").entry.map((each) => each.resource);
core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-types.json"));
core.indexStructureDefinitionBundle(
  resources.filter((each) => each.resourceType === "StructureDefinition" && USED.includes(each.name)),
);
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));

const [router, store, second] = [new FhirRouter(), new MemoryRepository(), new Fhir()];

function faultsOf(resource) {
  const { messages } = second.validate(resource, { errorOnUnexpected: true });
  const faults = messages.filter((each) => each.severity === "error").map((each) => `${each.location}: ${each.message}`);
  try {
    core.validateResource(resource);
  } catch (error) {
    faults.push(error.message);
  }
  return faults;
}

async function answer(request) {
  if (request.method === "CLEAR") return store.clear() ?? {};
  const faults = request.body?.resourceType ? faultsOf(request.body) : [];
  if (faults.length) return { status: 422, body: core.badRequest(faults.join("\n")), faults };
  const [outcome, resource] = await router.handleRequest({ pathname: "", query: {}, params: {}, ...request }, store);
  return { status: core.getStatus(outcome), body: resource ?? outcome };
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await answer(JSON.parse(line))));
}
