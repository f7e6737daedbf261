import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

const forbid = (files, regex, message) => ({
  files,
  rules: { 'no-restricted-imports': ['error', { patterns: [{ regex, message }] }] },
});

export default defineConfig(
  { ignores: ['dist'] },
  js.configs.recommended,
  ts.configs.strict,
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }] } },
  {
    files: ['machines/**', 'src/**'],
    rules: { '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }] },
  },
  { files: ['test/**'], rules: { '@typescript-eslint/no-non-null-assertion': 'off' } },
  // Imports run one way, toward machines/.
  forbid(['machines/**'], '^(?!\\./|xstate$)', 'machines/ does no I/O and imports only xstate.'),
  forbid(['src/kube/**'], '^\\.\\./(?!errors)', 'kube/ knows nothing of Kueue or of usher.'),
  forbid(['src/kueue/**'], '^\\.\\./(worker|shards|console|sandbox|cli)/', 'kueue/ sits below the worker.'),
  forbid(['src/shards/**'], '^\\.\\./(worker|console|sandbox|cli)/', 'shards/ sits below the worker.'),
  forbid(['src/worker/**'], '^\\.\\./(console|sandbox|cli)/', 'The worker depends on none of its front ends.'),
);
