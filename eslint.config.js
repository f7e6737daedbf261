import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

/** Each folder of src/ imports only from machines/, the loose files of src/, and the folders before it here. */
const LAYERS = ['kube', 'kueue', 'providers', 'controller', 'sharding', 'observability', 'cli'];

const importOf = (pattern, message, kinds = 'ImportDeclaration, ImportExpression') => ({
  selector: `:matches(${kinds}, ExportNamedDeclaration, ExportAllDeclaration, TSImportType)[source.value=/${pattern.replaceAll('/', '\\u002F')}/]`,
  message,
});
const forbid = (files, ...imports) => ({ files, rules: { 'no-restricted-syntax': ['error', ...imports] } });
const folders = (names) => `^(\\.\\./)+(src/)?(${names.join('|')})/`;
const oneProvider = importOf('/providers/[^/]+/', 'Only src/providers/registry.ts names a provider’s folder.');

export default defineConfig(
  { ignores: ['dist', 'test/fixtures'] },
  js.configs.recommended,
  ts.configs.strict,
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }] } },
  {
    files: ['machines/**', 'src/**', 'tools/**'],
    rules: { '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }] },
  },
  { files: ['test/**'], rules: { '@typescript-eslint/no-non-null-assertion': 'off' } },
  forbid(['machines/**'], importOf('^(?!\\./|xstate$)', 'machines/ does no I/O, and its rules know no chart.')),
  forbid(['src/*.ts'], importOf('^\\.\\.?/.*/', 'The loose files of src/ serve every folder, and import from none.')),
  ...LAYERS.slice(0, -1).map((layer, index) =>
    forbid(
      [`src/${layer}/**`],
      importOf(folders([...LAYERS.slice(index + 1), 'tools', 'test']), `${layer}/ imports only from those above it.`),
      oneProvider,
    ),
  ),
  forbid(
    ['src/cli/**'],
    importOf(folders(['tools']), 'cli/ loads a tool only when its command is called.', 'ImportDeclaration'),
    oneProvider,
  ),
);
