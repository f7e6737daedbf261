import { readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript';
import ts from 'typescript-eslint';

/** Each imports only from those before it. */
const LAYERS = [
  'machines/rules',
  'machines/workload',
  'machines',
  ...'util kube kueue pods providers store controller sharding telemetry commands console cli'
    .split(' ')
    .map((name) => `src/${name}`),
  'tools',
  'test',
];
const layerOf = (file) => LAYERS.findIndex((layer) => file.startsWith(`${layer}/`));
const providerOf = (file) => /^src\/providers\/([^/]+)\//.exec(file)?.[1];
const pathOf = (from, specifier) =>
  relative(import.meta.dirname, resolve(import.meta.dirname, dirname(from), specifier));

/** Imports of types count too. */
const known = new Map();
function importsOf(file) {
  if (!known.has(file)) {
    const { importedFiles } = typescript.preProcessFile(readFileSync(resolve(import.meta.dirname, file), 'utf8'));
    known.set(
      file,
      importedFiles.flatMap(({ fileName }) => (/^\..*\.ts$/.test(fileName) ? pathOf(file, fileName) : [])),
    );
  }
  return known.get(file);
}

function leadsTo(from, to) {
  const reached = new Set([from]);
  for (const file of reached) for (const next of importsOf(file)) reached.add(next);
  return reached.has(to);
}

function faultOf(file, specifier, isDynamic) {
  if (!specifier.startsWith('.'))
    return file.startsWith('machines/') && specifier !== 'xstate' && 'machines/ does no I/O, and imports only xstate.';
  const target = pathOf(file, specifier);
  if (target.endsWith('.ts') && leadsTo(target, file)) return 'These files import each other in a circle.';
  if (layerOf(file) < 0) return false;
  // Earlier releases' callers give it ProvisioningRequests, which only that provider knows how to read.
  if (file === 'machines/compat.ts' && target === 'src/providers/provisioning-request/order.ts') return false;
  if (file.startsWith('src/cli/') && target.startsWith('tools/'))
    return !isDynamic && 'cli/ loads a tool only when its command is called.';
  if (layerOf(target) > layerOf(file)) return `${LAYERS[layerOf(file)]}/ imports only from the folders above it.`;
  const isOutsider =
    file.startsWith('src/') && file !== 'src/providers/registry.ts' && providerOf(file) !== providerOf(target);
  return providerOf(target) && isOutsider && 'Only src/providers/registry.ts names a provider’s folder.';
}

const layout = {
  create: (context) => ({
    'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration, TSImportType'(node) {
      const [file, specifier] = [relative(import.meta.dirname, context.filename), node.source?.value];
      const message = specifier && faultOf(file, specifier, !node.type.endsWith('Declaration'));
      if (message) context.report({ node, message });
    },
  }),
};

export default defineConfig(
  { ignores: ['dist', 'test/fixtures'] },
  js.configs.recommended,
  ts.configs.strict,
  {
    plugins: { usher: { rules: { layout } } },
    rules: {
      'usher/layout': 'error',
      '@typescript-eslint/no-unused-vars': [
        'error',
        { ignoreRestSiblings: true, argsIgnorePattern: '^_', varsIgnorePattern: '^_' },
      ],
    },
  },
  {
    files: ['machines/**', 'src/**', 'tools/**'],
    rules: { '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }] },
  },
  { files: ['test/**'], rules: { '@typescript-eslint/no-non-null-assertion': 'off' } },
);
