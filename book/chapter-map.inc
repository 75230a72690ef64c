<div style="overflow-x: auto"><svg viewBox="0 0 614 590" style="width: 100%; min-width: 480px; max-width: 614px" font-size="14" role="group" aria-label="What each chapter needs. The teaching page has the same as a table.">
<defs><marker id="needs-arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0 8 4 0 8z" fill="#888"/></marker></defs>
<g fill="none" stroke="#888" stroke-width="1.2">
<path data-needs="1 2" d="M75 28V49" marker-end="url(#needs-arrow)"/>
<path data-needs="2 3" d="M75 73V123" marker-end="url(#needs-arrow)"/>
<path data-needs="2 4" d="M148 61h16V61H196" marker-end="url(#needs-arrow)"/>
<path data-needs="2 7" d="M148 61h16V90H196" marker-end="url(#needs-arrow)"/>
<path data-needs="3 5" d="M75 147V255" marker-end="url(#needs-arrow)"/>
<path data-needs="3 13" d="M148 135h16V135H196" marker-end="url(#needs-arrow)"/>
<path data-needs="3 14" d="M148 135h16V164H196" marker-end="url(#needs-arrow)"/>
<path data-needs="3 15" d="M148 135h16V193H196" marker-end="url(#needs-arrow)"/>
<path data-needs="3 20" d="M148 135h16V222H196" marker-end="url(#needs-arrow)"/>
<path data-needs="5 6" d="M75 279V445" marker-end="url(#needs-arrow)"/>
<path data-needs="5 8" d="M148 267h16V267H196" marker-end="url(#needs-arrow)"/>
<path data-needs="5 11" d="M148 267h16V412H196" marker-end="url(#needs-arrow)"/>
<path data-needs="5 16" d="M148 267h16V296H196" marker-end="url(#needs-arrow)"/>
<path data-needs="5 17" d="M148 267h16V325H196" marker-end="url(#needs-arrow)"/>
<path data-needs="5 21" d="M148 267h16V354H196" marker-end="url(#needs-arrow)"/>
<path data-needs="5 23" d="M148 267h16V383H196" marker-end="url(#needs-arrow)"/>
<path data-needs="6 9" d="M148 457h16V486H196" marker-end="url(#needs-arrow)"/>
<path data-needs="6 10" d="M148 457h16V515H196" marker-end="url(#needs-arrow)"/>
<path data-needs="6 12" d="M148 457h16V457H196" marker-end="url(#needs-arrow)"/>
<path data-needs="6 18" d="M148 457h16V544H196" marker-end="url(#needs-arrow)"/>
<path data-needs="6 22" d="M148 457h16V573H196" marker-end="url(#needs-arrow)"/>
<path data-needs="11 12" d="M294 424V445" marker-end="url(#needs-arrow)"/>
<path data-needs="12 24" d="M392 457h16V457H426" marker-end="url(#needs-arrow)"/>
<path data-needs="15 19" d="M392 193h16V193H426" marker-end="url(#needs-arrow)"/>
</g>
<a href="../notebooks/01-definition.html"><rect x="2" y="4" width="146" height="24" rx="5" fill="#0072B2" fill-opacity="0.16" stroke="#0072B2"/><text x="11" y="21" style="fill: var(--pst-color-text-base, #111)">1. Definition</text></a>
<a href="../notebooks/02-relu-recursion.html"><rect x="2" y="49" width="146" height="24" rx="5" fill="#0072B2" fill-opacity="0.16" stroke="#0072B2"/><text x="11" y="66" style="fill: var(--pst-color-text-base, #111)">2. Recursion</text></a>
<a href="../notebooks/03-kernel-regression.html"><rect x="2" y="123" width="146" height="24" rx="5" fill="#0072B2" fill-opacity="0.16" stroke="#0072B2"/><text x="11" y="140" style="fill: var(--pst-color-text-base, #111)">3. Regression</text></a>
<a href="../notebooks/04-concentration.html"><rect x="196" y="49" width="196" height="24" rx="5" fill="#0072B2" fill-opacity="0.16" stroke="#0072B2"/><text x="205" y="66" style="fill: var(--pst-color-text-base, #111)">4. Finite width</text></a>
<a href="../notebooks/05-training-dynamics.html"><rect x="2" y="255" width="146" height="24" rx="5" fill="#0072B2" fill-opacity="0.16" stroke="#0072B2"/><text x="11" y="272" style="fill: var(--pst-color-text-base, #111)">5. Training</text></a>
<a href="../notebooks/06-spectral-bias.html"><rect x="2" y="445" width="146" height="24" rx="5" fill="#0072B2" fill-opacity="0.16" stroke="#0072B2"/><text x="11" y="462" style="fill: var(--pst-color-text-base, #111)">6. Spectral bias</text></a>
<a href="../notebooks/07-quadratic-scaling.html"><rect x="196" y="78" width="196" height="24" rx="5" fill="#0072B2" fill-opacity="0.16" stroke="#0072B2"/><text x="205" y="95" style="fill: var(--pst-color-text-base, #111)">7. Random matrices</text></a>
<a href="../notebooks/08-critical-initialization.html"><rect x="196" y="255" width="196" height="24" rx="5" fill="#0072B2" fill-opacity="0.16" stroke="#0072B2"/><text x="205" y="272" style="fill: var(--pst-color-text-base, #111)">8. Depth</text></a>
<a href="../notebooks/09-sawtooth.html"><rect x="196" y="474" width="196" height="24" rx="5" fill="#D55E00" fill-opacity="0.16" stroke="#D55E00"/><text x="205" y="491" style="fill: var(--pst-color-text-base, #111)">9. Sawtooth</text></a>
<a href="../notebooks/10-sparse-parity.html"><rect x="196" y="503" width="196" height="24" rx="5" fill="#D55E00" fill-opacity="0.16" stroke="#D55E00"/><text x="205" y="520" style="fill: var(--pst-color-text-base, #111)">10. Sparse parity</text></a>
<a href="../notebooks/11-kernels-to-features.html"><rect x="196" y="400" width="196" height="24" rx="5" fill="#D55E00" fill-opacity="0.16" stroke="#D55E00"/><text x="205" y="417" style="fill: var(--pst-color-text-base, #111)">11. Learned features</text></a>
<a href="../notebooks/12-nonlinear-features.html"><rect x="196" y="445" width="196" height="24" rx="5" fill="#D55E00" fill-opacity="0.16" stroke="#D55E00"/><text x="205" y="462" style="fill: var(--pst-color-text-base, #111)">12. Non-linear features</text></a>
<a href="../notebooks/13-real-data.html"><rect x="196" y="123" width="196" height="24" rx="5" fill="#009E73" fill-opacity="0.16" stroke="#009E73"/><text x="205" y="140" style="fill: var(--pst-color-text-base, #111)">13. Real data</text></a>
<a href="../notebooks/14-scaling-up.html"><rect x="196" y="152" width="196" height="24" rx="5" fill="#009E73" fill-opacity="0.16" stroke="#009E73"/><text x="205" y="169" style="fill: var(--pst-color-text-base, #111)">14. Scaling up</text></a>
<a href="../notebooks/15-architectures.html"><rect x="196" y="181" width="196" height="24" rx="5" fill="#009E73" fill-opacity="0.16" stroke="#009E73"/><text x="205" y="198" style="fill: var(--pst-color-text-base, #111)">15. Architectures</text></a>
<a href="../notebooks/16-your-data.html"><rect x="196" y="284" width="196" height="24" rx="5" fill="#009E73" fill-opacity="0.16" stroke="#009E73"/><text x="205" y="301" style="fill: var(--pst-color-text-base, #111)">16. Your data</text></a>
<a href="../notebooks/17-classification.html"><rect x="196" y="313" width="196" height="24" rx="5" fill="#009E73" fill-opacity="0.16" stroke="#009E73"/><text x="205" y="330" style="fill: var(--pst-color-text-base, #111)">17. Classification</text></a>
<a href="../notebooks/18-fourier-features.html"><rect x="196" y="532" width="196" height="24" rx="5" fill="#009E73" fill-opacity="0.16" stroke="#009E73"/><text x="205" y="549" style="fill: var(--pst-color-text-base, #111)">18. Fourier features</text></a>
<a href="../notebooks/19-modern-architectures.html"><rect x="426" y="181" width="186" height="24" rx="5" fill="#009E73" fill-opacity="0.16" stroke="#009E73"/><text x="435" y="198" style="fill: var(--pst-color-text-base, #111)">19. Modern networks</text></a>
<a href="../notebooks/20-your-model.html"><rect x="196" y="210" width="196" height="24" rx="5" fill="#009E73" fill-opacity="0.16" stroke="#009E73"/><text x="205" y="227" style="fill: var(--pst-color-text-base, #111)">20. Your model</text></a>
<a href="../notebooks/21-convergence.html"><rect x="196" y="342" width="196" height="24" rx="5" fill="#E69F00" fill-opacity="0.16" stroke="#E69F00"/><text x="205" y="359" style="fill: var(--pst-color-text-base, #111)">21. Convergence</text></a>
<a href="../notebooks/22-generalization.html"><rect x="196" y="561" width="196" height="24" rx="5" fill="#E69F00" fill-opacity="0.16" stroke="#E69F00"/><text x="205" y="578" style="fill: var(--pst-color-text-base, #111)">22. Generalisation</text></a>
<a href="../notebooks/23-maximal-update.html"><rect x="196" y="371" width="196" height="24" rx="5" fill="#CC79A7" fill-opacity="0.16" stroke="#CC79A7"/><text x="205" y="388" style="fill: var(--pst-color-text-base, #111)">23. Maximal update</text></a>
<a href="../notebooks/24-coding-schemes.html"><rect x="426" y="445" width="186" height="24" rx="5" fill="#CC79A7" fill-opacity="0.16" stroke="#CC79A7"/><text x="435" y="462" style="fill: var(--pst-color-text-base, #111)">24. Coding schemes</text></a>
</svg></div>
